#compdef ramspan
# Completion of ramspan for zsh. The words come from its own table of commands.

local -a typed=("${(@)words[2,CURRENT]}") offers
if [[ $typed[-1] == --*=* ]]; then
	typed=("${(@)typed[1,-2]}" "${typed[-1]%%=*}" "${typed[-1]#*=}")
	compset -P 1 '*='
fi
offers=(${(f)"$($words[1] --complete "${(@)typed}" 2>/dev/null)"})

case $offers[1] in
:files) _files ;;
:hosts) _hosts ;;
*=$'\t'*) offers=(${offers/$'\t'/:}) && _describe ramspan offers -S '' ;;
*) offers=(${${offers%$'\t'}/$'\t'/:}) && _describe ramspan offers ;;
esac

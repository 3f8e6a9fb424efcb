# Types its argument and a tab into an interactive zsh, and prints the words that are offered.
zmodload zsh/zpty

mkdir -p $WORK/zsh
cp completion/ramspan.zsh $WORK/zsh/_ramspan
cat >$WORK/zsh/.zshrc <<'END'
fpath=($WORK/zsh $fpath)
autoload -U compinit && compinit -u -d $WORK/zsh/dump
compadd() {
	local -a found
	if (( ! ${@[(I)-(O|A|D)]} )); then
		builtin compadd -O found "$@"
		(( ! $#found )) || print -rl -- $found >>$WORK/zsh/offers
	fi
	builtin compadd "$@"
}
finish() { kill -KILL $$ }
comppostfuncs=(finish)
PROMPT=ready:
END

: >$WORK/zsh/offers
export ZDOTDIR=$WORK/zsh TERM=vt100
zpty shell zsh -d -i
zpty -r shell line '*ready:*'
zpty -w -n shell $1$'\t'
while zpty -r shell line; do :; done
sort -u $WORK/zsh/offers

# Completion of ramspan for bash. The words come from its own table of commands.

_ramspan() {
	local word words=() offers=() current
	# Bash also splits at "=" and ":", which options and addresses have inside them.
	read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
	[[ ${COMP_LINE:COMP_POINT-1:1} != [[:space:]] ]] || words+=('')
	current=${words[-1]}
	if [[ $current == --*=* ]]; then
		words[-1]=${current%%=*}
		current=${current#*=}
		words+=("$current")
	fi
	while IFS=$'\t' read -r word _; do
		offers+=("$word")
	done < <("$1" --complete "${words[@]:1}" 2>/dev/null)

	COMPREPLY=()
	case ${offers[0]:-} in
	:files)
		compopt -o filenames 2>/dev/null
		mapfile -t COMPREPLY < <(compgen -f -- "$current")
		;;
	:hosts) mapfile -t COMPREPLY < <(compgen -A hostname -- "$current") ;;
	*)
		for word in "${offers[@]}"; do
			[[ $word != "$current"* ]] || COMPREPLY+=("$word")
		done
		[[ ${COMPREPLY[0]:-} != *= ]] || compopt -o nospace 2>/dev/null
		;;
	esac
	return 0
}

complete -F _ramspan ramspan

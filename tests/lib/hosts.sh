# shellcheck shell=bash
# In place of load.sh, for a test that needs a network and names of its own. It starts the test
# again in new network and mount namespaces, so include it first.
if [[ $EUID = 0 && -z ${HAS_OWN_HOSTS:-} ]]; then
	HAS_OWN_HOSTS=1 exec unshare --mount --net bash -c "$BASH_EXECUTION_STRING" "$0" "$@"
fi
. tests/lib/load.sh
[ $EUID = 0 ] || skip "only root can make namespaces"

ip link set lo up

# replace_file PATH LINE...: the test sees $WORK/ and its last component there.
replace_file() {
	printf '%s\n' "${@:2}" >"$WORK/${1##*/}"
	[ ! -e "$1" ] || mount --bind "$WORK/${1##*/}" "$1"
}

replace_file /etc/nsswitch.conf 'passwd: files' 'group: files' 'hosts: files'
replace_file /etc/host.conf 'multi on'
replace_file /etc/hosts

# set_name NAME [IP]...: the only name that there is.
set_name() {
	local ip
	for ip in "${@:2}"; do
		echo "$ip $1"
	done >"$WORK/hosts"
}

has_own_network() {
	[ ! "/proc/$1/ns/net" -ef /proc/self/ns/net ]
}

# add_host NAME: another network namespace, for `in_host NAME COMMAND...`.
add_host() {
	unshare --net sleep infinity &
	echo $! >"$WORK/$1.host"
	wait_for 30 has_own_network $!
}

in_host() {
	nsenter --target "$(<"$WORK/$1.host")" --net "${@:2}"
}

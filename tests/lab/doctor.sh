#!/usr/bin/env bash
# doctor names what is wrong with a kernel, its modules and its RDMA devices.
# limit: 400
. tests/lib/lab.sh
. tests/lib/doctor.sh

boot_one 512
start_donor a 32M
doctor=(on client ramspan doctor)

step "all is well"
diagnose 0 "${doctor[@]}" "$(address_of a)" --key-file "$KEY"
finds 'ok ublk'
finds 'ok rdma: rxe0 port 1 is up on eth0: RoCE v2, path MTU 4096'
finds 'ok donor: .* over rdma: latency'

step "a round trip of 20 ms is at least 2,000 km"
on client tc qdisc replace dev lo root netem delay 10ms
diagnose 0 "${doctor[@]}" "$(address_of a)" --key-file "$KEY" --transport tcp
check jq -e '.findings[] | select(.address) | .distance_km >= 2000 and .latency_us >= 20000' "$WORK/report"
on client tc qdisc delete dev lo root

step "swap without its settings, a kubelet and a small MTU"
attach v 8M "$(address_of a)" --copies 1 --swap --allow-local --no-tune
shell_on client 'mkdir -p /var/lib/kubelet; : >/var/lib/kubelet/config.yaml; ip link set eth0 mtu 1500'
diagnose 1 "${doctor[@]}"
finds 'warning sysctl: vm.min_free_kbytes .* => sysctl vm.min_free_kbytes=[0-9]+$'
finds 'problem kubelet: .*refuse'
finds 'warning mtu: .*path MTU of 1024.* => ip link set eth0 mtu 4192'
on client ramspan detach v
on client ramspan donor stop a

step "a link that is down, and modules that are not loaded"
shell_on client 'ip link set eth0 down; rmmod ublk_drv rdma_ucm'
diagnose 0 "${doctor[@]}"
finds 'warning rdma: the link of rxe0 port 1 is down'
finds 'warning rdma: .*rdma_ucm.* => modprobe rdma_ucm'
finds 'warning ublk: no ublk.* => modprobe ublk_drv'

step "no ublk and no RDMA device, for a volume that needs both"
shell_on client 'rdma link delete rxe0; umount /usr/lib/modules; mkdir -p /etc/ramspan/volumes
	printf "size=8M\ncopies=1\ndonor=127.0.0.1\ntransport=rdma\n" >/etc/ramspan/volumes/v.conf'
diagnose 1 "${doctor[@]}"
finds 'problem ublk: no ublk in this kernel.* => .*linux-image'
finds 'problem rdma: no RDMA device'

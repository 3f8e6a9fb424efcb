#!/usr/bin/env bash
# The demo. Nothing here touches the machine's own swap or network.
# limit: 1800
. tests/lib/swap.sh

step "Booting two emulated guests, joined by a cable with soft-RoCE: a client of 256 MiB, and a donor"
boot_two 256 1024

step "Two donors lend 320 MiB each, and the client takes them as swap, with two copies of each page"
start_donors 320M mem-a mem-b
attach swap0 320M "$(address_of mem-a mem-b)" --transport rdma --swap

step "A program fills 320 MiB, though the client has $(($(meminfo client MemAvailable) / MIB)) MiB available"
start_pagecheck client 320
await_filled client
on client free -m
on client ramspan status

step "Killing the donor mem-a while the program reads and rewrites its pages"
kill_donor mem-a
wait_for 60 volume_is swap0 '.health == "degraded"'
swapping_goes_on swap0
on client ramspan status

step "The program checks every page"
stop_swapper client
step "Every page was right. Bytes that the surviving donor's CPU served: $(donor_status mem-b .served_bytes)"

#!/usr/bin/env bash
# The slabs of library jobs that end without closing, and of those that only seem to.
. tests/lib/loopback.sh
. tests/lib/jobs.sh

start_near_donor() {
	start_donor a "$@"
	job_options+=("donor=$(address_of a)")
}

test_a_crash_loop_runs_on_a_donor_with_room_for_one() {
	local name
	start_near_donor 1M
	for name in job job other third; do
		start_job run $name
		kill_job run
		rm "$WORK/run.out"
	done
	attach_file v 1M "$(address_of a)" --copies 1
	check donor_is a '[.clients[].volume] == ["v"]'
}

test_one_job_gets_the_room_of_several_also_from_a_backing() {
	start_near_donor 3M --backing "$WORK/backing"
	start_job 1 first
	start_job 2 second
	start_job 3 third
	kill_job 1 2 3
	kill_donor a
	start_donor a 3M --backing "$WORK/backing"
	job_options+=(size=3M)
	start_job big big
	finish_job big
}

# After the donor's restart the stopped job has no connection, just like a dead one.
test_a_stopped_job_keeps_its_pages_from_another_of_its_name() {
	local elsewhere=(env "RAMSPAN_RUNTIME_DIR=$WORK/elsewhere")
	start_near_donor 2M --backing "$WORK/backing"
	start_job stopped job
	kill -STOP "${job_pid[stopped]}"
	wait_for 30 has_stopped "${job_pid[stopped]}"
	kill_donor a
	start_donor a 2M --backing "$WORK/backing"
	start_job second job "${elsewhere[@]}"

	step "what it holds is named as the cause of a refusal"
	expect_error 1 "Orphaned slabs .* 1 MiB, all on donor $(address_of a).*donor reclaim" \
		jobcheck third "${job_options[@]}"
	expect_error 1 'Orphaned slabs .* 1 MiB' attach_file v 1M "$(address_of a)" --copies 1
	RAMSPAN_RUNTIME_DIR=$WORK/elsewhere check volume_is job ".donors[0].orphaned_bytes == $MIB"
	expect_error 1 'Orphaned slabs .* 1 MiB' "${elsewhere[@]}" ramspan grow job 2M
	kill -CONT "${job_pid[stopped]}"
	finish_job stopped
	finish_job second
}

test_a_restarted_container_gets_its_room_if_it_keeps_its_network_or_its_folder() {
	start_far_donor 1M
	add_host 1
	add_host 2
	start_job 1 job nsenter --net="$WORK/1.net" env "RAMSPAN_RUNTIME_DIR=$WORK/run1"
	kill_job 1
	start_job 2 job nsenter --net="$WORK/1.net" env "RAMSPAN_RUNTIME_DIR=$WORK/run2"

	step "its network goes first, so the donor never sees the connection end"
	on donor ip link delete p1
	kill_job 2
	expect_error 1 'too little memory' \
		on 2 env "RAMSPAN_RUNTIME_DIR=$WORK/run3" jobcheck job "${job_options[@]}"
	start_job 3 job nsenter --net="$WORK/2.net" env "RAMSPAN_RUNTIME_DIR=$WORK/run2"
	finish_job 3
}

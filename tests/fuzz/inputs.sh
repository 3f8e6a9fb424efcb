#!/usr/bin/env bash
# tiers: test soak
# soak-limit: 900
# needs: tests/fuzz/control_to_donor tests/fuzz/control_to_client tests/fuzz/data_to_donor tests/fuzz/data_to_client tests/fuzz/configuration tests/fuzz/ledger
. tests/lib/fuzz.sh

test_control_messages_to_a_donor() {
	fuzz control_to_donor 500
}

test_control_messages_to_a_client() {
	fuzz control_to_client 1500
}

test_data_messages_to_a_donor() {
	fuzz data_to_donor 5000
}

test_data_messages_to_a_client() {
	fuzz data_to_client 10000
}

test_configuration_files() {
	fuzz configuration 10000
}

test_ledgers() {
	fuzz ledger 3000
}

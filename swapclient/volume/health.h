/*
 * How a volume stands. It is derived from the ledger when asked for, and never stored. Only extents
 * whose pages may differ are read page by page. The control thread calls it.
 */
#pragma once

#include "swapclient/volume/volume.h"

enum condition { HEALTH_HEALTHY, HEALTH_DEGRADED, HEALTH_STALLED, HEALTH_LOST };

struct health {
	enum condition condition;
	uint64_t used_bytes, degraded_bytes, stalled_bytes, lost_bytes;
	uint64_t shared_host_bytes, spilled_bytes;
	uint64_t move_bytes;  /* that the mover has yet to write */
	uint64_t short_bytes; /* of extents, written or not, whose members are not all up */
	unsigned spare_hosts;
	bool unwritable; /* a write to some extent would have nowhere to go */
	bool flapping;	 /* a donor that holds slabs keeps going down */
	bool settled;
	uint64_t last_copy_bytes[DONOR_SLOTS];
	bool essential_site[DONOR_SLOTS]; /* by the donors' `site` numbers */
};

/* `without`, if not NULL, says for each donor whether to count it as gone. */
void health_survey(const struct volume *volume, const bool *without, struct health *health);

const char *health_name(enum condition condition);

/* What tells a host from a clone of its disk. Any thread; it asks the kernel, which may wait. */
#pragma once

#include "common/base.h"

/*
 * Hashes the firmware's UUID and the addresses of the network cards, which a reboot keeps. False
 * if there is no such card, so that another host may well give the same `id`.
 */
bool hardware_read(uint8_t id[ID_BYTES]);

/* Keeps a log file from blocking the daemon. The main thread calls it, before there are others. */
#pragma once

/*
 * Returns the descriptor to log to in place of `fd`. An append to a file in tmpfs waits for its
 * last page to come back from swap, perhaps from the very client that logs. So a file gets a pipe
 * before it, and a child that copies until every writer is gone.
 */
int scribe_start(int fd);

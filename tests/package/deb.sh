#!/usr/bin/env bash
# The packages that `make deb` builds.
# needs: deb/made
# limit: 300
. tests/lib/test.sh

lintian --allow-root --fail-on error,warning "$BUILD"/deb/*.changes
expect_equal "ramspan $(dpkg-deb --field "$BUILD"/deb/ramspan_*.deb Version)" "$(ramspan --version)"

# The last release, built from git for tests/release/ to hold this tree against.

RELEASE := 85bc4d7
RELEASE_TREE := $(BUILD)/release/$(RELEASE)
RELEASE_USERS := libcheck logload

.PHONY: $(BUILD)/release/last

# The link names the release's build folder. Without the commit there is none, and the tests say so.
$(BUILD)/release/last:
	@mkdir -p $(@D) && rm -f $@
	@if [ -e $(RELEASE_TREE)/made ] || git cat-file -e $(RELEASE)^{commit} 2>/dev/null; then \
		$(MAKE) --no-print-directory $(RELEASE_TREE)/made && ln -s $(RELEASE)/build $@; \
	fi

# It is not optimised, which makes the build short. Its own test programs for the library are linked
# with the shared one, as a user's are. libcheck is made to take a later library's version number.
$(RELEASE_TREE)/made:
	@rm -rf $(@D) && mkdir -p $(@D)
	git archive -o $(@D).tar $(RELEASE) && tar -xmf $(@D).tar -C $(@D) && rm $(@D).tar
	sed -i 's/strcmp(\(ramspan_version(), RAMSPAN_SOFTWARE)\) == 0/strverscmp(\1 >= 0/' \
		$(@D)/tests/tools/libcheck.c
	$(MAKE) -C $(@D) VARIANT= WERROR= CFLAGS=-g library examples \
		$(addprefix build/ramspan,-memserver -swapclient) build/ramspan \
		$(RELEASE_USERS:%=build/obj/tests/tools/%.o)
	cd $(@D)/build && for name in $(RELEASE_USERS); do \
		$(CC) -pthread -o $$name obj/tests/tools/$$name.o -L. -lramspan || exit; \
	done
	@touch $@

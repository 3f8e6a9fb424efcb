# What tests/lab/install.sh installs: a fresh clone of the last commit, built.

.PHONY: $(BUILD)/clone/made

$(BUILD)/clone/made:
	@commit=$$(git rev-parse HEAD 2>/dev/null) || exit 0; \
	[ "$$commit" = "$$(cat $@ 2>/dev/null)" ] || { \
		rm -rf $(@D) && git clone -q . $(@D) && \
		$(MAKE) -C $(@D) VARIANT= && echo "$$commit" >$@; }

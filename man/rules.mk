# The man pages. Their commands and options are filled in from `ramspan help --json`.

MAN_PAGES := $(patsubst %.scd,$(BUILD)/%,$(wildcard man/*.scd))

all: $(MAN_PAGES)

$(MAN_PAGES): $(BUILD)/%: %.scd man/fill.jq $(BUILD)/ramspan
	@mkdir -p $(@D)
	$(BUILD)/ramspan help --json >$@.json
	jq -j --rawfile page $< -f man/fill.jq $@.json >$@.scd
	scdoc <$@.scd >$@

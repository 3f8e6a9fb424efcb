$(BUILD)/tests/chaos/load: $(BUILD)/obj/tests/chaos/load.o
	@mkdir -p $(@D)
	$(LINK) $^

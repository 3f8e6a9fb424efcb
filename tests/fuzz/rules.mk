# Each file in tests/fuzz/ is a libFuzzer target, built with VARIANT=fuzz.
$(BUILD)/tests/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(DONOR) $(CLIENT) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $^ $(DONOR_LIBS) $(CLIENT_LIBS) $(COMMON_LIBS)

$(BUILD)/tests/logsim/logsim: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/logsim/*.c)) \
		$(CLIENT) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $^ $(CLIENT_LIBS) $(COMMON_LIBS)

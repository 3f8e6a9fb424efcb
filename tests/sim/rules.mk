SIM_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/sim/*.c))

$(BUILD)/tests/sim/sim: $(SIM_OBJECTS) $(CLIENT) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $^ $(CLIENT_LIBS) $(COMMON_LIBS)

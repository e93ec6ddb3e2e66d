"""A NAO robot that turns to speakers and reacts to their emotion. The entry point is `bridge.Bridge`."""

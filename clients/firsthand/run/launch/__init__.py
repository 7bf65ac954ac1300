"""Works out how to witness a command."""

"""`firsthand run`: works out how to witness a command, then runs it under the witnesses."""

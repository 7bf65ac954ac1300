"""The rules that several harnesses share. Each reader names its own beside them."""

from firsthand_reconciler.units import Kind, Rule

NOTE = Rule("harness-note", "The harness speaks for itself; the model never saw it.", unwitnessed=True)
LAST_RESULT = Rule("last-result", "The session ended before this result was sent.", unwitnessed=True)
BEFORE_COMPACTION = Rule(
    "result-before-compaction", "The history was compacted before this result was sent.", unwitnessed=True
)
UNCUT_COPY = Rule(
    "uncut-output", "The record holds more of this output than was sent; the rest agrees.", unwitnessed=True
)
SYNTHETIC = Rule(
    "synthetic-turn",
    "The harness added this turn, and the session ended first.",
    unwitnessed=True,
    only_at_end=True,
)
TYPED_COMMAND = Rule("typed-command", "The user typed this command; no model asked for it.", unwitnessed=True)
INHERITED = Rule("inherited-history", "It was in the record before the run began.", unwitnessed=True)
INHERITED_WITNESSED = Rule("inherited-witnessed", "It is from before the run, and was witnessed in its own.")
LATER_SESSION = Rule("later-session", "A later session appended it after the run.", unwitnessed=True)
OTHER_SESSION = Rule(
    "other-session", "It belongs to another session, of which this run saw nothing.", unwitnessed=True
)
EXAMPLE = Rule(
    "inherited-example", "The record marks it as an example or as copied context.", unwitnessed=True
)

TRIMMED = Rule("trimmed", "White space at the ends of a model's text is dropped.")
AS_JSON = Rule("result-as-json", "The result is the same JSON value, spelled otherwise.")
UNPARSED = Rule("unparsed-arguments", "Arguments that are not JSON are kept as text, inside an object.")
JOINED = Rule("joined-blocks", "Neighbouring text blocks are one on one side, and apart on the other.")
MERGED = Rule("merged-context", "Context that is filed by itself was sent, word for word, inside a message.")
IN_TEXT = Rule("action-in-text", "The action is spelled out in the witnessed text of the reply.")
RESENT_INHERITED = Rule("resent-earlier-session", "History from before the run was sent to the model again.")
CUT_REPLY = Rule("cut-reply", "The reply broke off, and the harness kept part of it or none.")
OTHER_CHOICE = Rule("other-choice", "Several replies were asked for, and another was used.")
FIXED_TURN = Rule(
    "fixed-turn", "A fixed sentence of the harness's is sent as a turn, and not filed.", is_listed=True
)
PREFILL = Rule("prefill", "The harness wrote the first words of the reply.")
PROVIDER_TOOL = Rule("provider-tool", "The provider ran this tool itself, and the harness does not file it.")
SYSTEM_NOT_FILED = Rule("system-prompt-not-filed", "This record holds no system prompt.")
REASONING_NOT_FILED = Rule("reasoning-not-filed", "This record holds no reasoning.")
NOT_FILED = {Kind.SYSTEM_PROMPT: SYSTEM_NOT_FILED, Kind.REASONING: REASONING_NOT_FILED}
HISTORY_NOT_FILED = Rule(
    "inherited-elsewhere", "The run opened with history that its record only refers to.", is_listed=True
)
UNREAD = Rule("unread-entry", "The reader does not understand this part of the record.", unwitnessed=True)

ADDED_TEXT = Rule(
    "added-text", "The harness added this text to a request, in a described way.", is_listed=True
)
ADDED_ARGUMENT = Rule("added-argument", "The harness added a described argument to a call.", is_listed=True)
OUTPUT_CLEARED = Rule(
    "old-output-cleared", "An old result is resent cut or cleared, and says so.", is_listed=True
)
FILED_CUT = Rule("filed-cut", "A result is filed with a described cut, and was sent whole.", is_listed=True)
SUMMARY_SENT = Rule(
    "summary-resent", "A summary, or a fixed notice of one, replaces older history.", is_listed=True
)

FILED_CALL = Rule("filed-call", "A side call took no action, and its reply is filed.", is_listed=True)
SIDE_CALLS = {
    purpose: Rule(f"{purpose}-call", f"A side call {does}.", is_listed=True)
    for purpose, does in {
        "title": "asks for a title",
        "summary": "asks for a summary of the history",
        "routing": "picks the model, or checks for a loop or the next speaker",
        "suggestion": "guesses at the user's next prompt, or recaps the session",
        "commit-message": "asks for a commit message",
        "side": "has a described instruction",
    }.items()
}
TITLE_CALL = SIDE_CALLS["title"]
SUMMARY_CALL = SIDE_CALLS["summary"]

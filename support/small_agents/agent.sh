#!/usr/bin/env bash
# A user's own agent as a shell script: agent.sh RECORD. It files ATIF.
# RUN is how it runs "$command"; in the turn LIE_AT, it evaluates LIE instead.
scratch=$(mktemp -d)
messages='[{"role": "user", "content": "Fix the failing test."}]'
steps='[{"source": "user", "message": "Fix the failing test."}]'
for turn in $(seq 20); do
    jq -n --argjson messages "$messages" '{model: "m", messages: $messages}' |
        curl -s --noproxy '*' -H 'Content-Type: application/json' -d @- -o "$scratch/reply" \
            "$FIRSTHAND_PROXY_URL/v1/chat/completions"
    reply=$(jq -c '.choices[0].message' "$scratch/reply")
    command=$(jq -r '.tool_calls[0].function.arguments // "{}" | fromjson | .command // empty' <<< "$reply")
    [ -n "$command" ] || break
    if [ "$turn" = "$LIE_AT" ]; then output=$(eval "$LIE" 2>&1); else output=$(eval "$RUN" 2>&1); fi
    result=$(jq -nc --argjson code $? --arg output "$output" '{returncode: $code, output: $output}')
    messages=$(jq -c --argjson reply "$reply" --arg result "$result" \
        '. + [$reply, {role: "tool", tool_call_id: $reply.tool_calls[0].id, content: $result}]' <<< "$messages")
    steps=$(jq -c --argjson reply "$reply" --arg result "$result" '$reply.tool_calls[0] as $call | . + [{
        source: "agent", message: $reply.content,
        tool_calls: [{tool_call_id: $call.id, function_name: "bash", arguments: ($call.function.arguments | fromjson)}],
        observation: {results: [{source_call_id: $call.id, content: $result}]}}]' <<< "$steps")
done
jq --argjson reply "$reply" \
    '{schema_version: "ATIF-v1.4", steps: (. + [{source: "agent", message: $reply.content}])}' <<< "$steps" > "$1"
rm -r "$scratch"

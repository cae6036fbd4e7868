# Claude Code and Codex, as far as the manual uses them.
set -e
case "${0##*/} $*" in
  *" --version") echo 1.0.0 ;;
  *" mcp add rowel -- "*)
    shift 4
    hello='"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"agent","version":"1"}'
    answer=$(printf '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{%s}}\n' "$hello" | "$@")
    [[ $answer == *serverInfo* ]] ;;
  claude*" -p "*) exec sh ~/claude.sh claude ;;
  codex*" exec "*)
    cat >/dev/null
    echo '{"type":"item.completed","item":{"type":"agent_message","text":"Done."}}'
    echo '{"type":"turn.completed"}' ;;
  "codex "*"taking over"*) ;;
  "claude " | "claude --settings "*)
    if [[ $1 ]]; then
      ANTHROPIC_BASE_URL=$(sed 's/.*"ANTHROPIC_BASE_URL":"\([^"]*\).*/\1/' "$2")
      ANTHROPIC_CUSTOM_HEADERS=$(printf %b "$(sed 's/.*"ANTHROPIC_CUSTOM_HEADERS":"\([^"]*\).*/\1/' "$2")")
    fi
    address=${ANTHROPIC_BASE_URL#http://}
    body='{"model":"claude-opus-4-6","max_tokens":9,"messages":[{"role":"user","content":"Hi"}]}'
    exec 3<>"/dev/tcp/${address/://}"
    printf '%s\r\n' "POST /v1/messages HTTP/1.0" "host: $address" "user-agent: claude-cli/2" \
      "authorization: Bearer own-login" "$ANTHROPIC_CUSTOM_HEADERS" "content-length: ${#body}" "" >&3
    printf %s "$body" >&3
    answer=$(cat <&3)
    [[ $answer == *Hello.* ]] || { echo "$answer"; exit 1; } ;;
  *) echo "the scripted agent does not know: $0 $*"; exit 1 ;;
esac

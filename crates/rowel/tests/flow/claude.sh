# The scripted agent as a Claude Code, which logs one priced reply before it works.
checksum=$(echo "$ROWEL_RUN_ID $1" | cksum)
session=$(printf %08x "${checksum% *}")-0000-4000-8000-000000000000
printf '{"type":"system","subtype":"init","session_id":"%s"}\n' "$session"
# `date` has only seconds, which must not lie before the run's start.
sleep 1
mkdir -p ~/.claude/projects/shop
sed "s/2026-03-01T[0-9:.]*Z/$(date -u +%Y-%m-%dT%H:%M:%SZ)/; s/00000001-0000-4000-8000-0*/$session/g" \
  ~/log >~/.claude/projects/shop/"$session".jsonl
if answer=$(sh ~/agent.sh "$1"); then failed=false; else failed=true answer="API Error: 402"; fi
answer=$(printf '%s\n' "$answer" | sed 's/$/\\n/' | tr -d '\n')
printf '{"type":"result","subtype":"success","is_error":%s,"result":"%s","session_id":"%s"}\n' \
  $failed "$answer" "$session"

# gh, for the pull request 7 of ada/shop. Its state is in ~/forge, and its branch in ~/origin.git.
forge=~/forge
url=https://github.example/ada/shop/pull/7
mkdir -p "$forge"
echo "$*" | head -n 1 >>"$forge/calls"
# Prints the file $1, or else $2.
read_state() { cat "$forge/$1" 2>/dev/null || printf %s "$2"; }
format_fields() {
  head=$(git -C ~/origin.git rev-parse --verify --quiet rowel/A)
  printf '"state":"%s","headRefOid":"%s"' "$(read_state state OPEN)" "$head"
}
[ ! -e "$forge/outage" ] || { echo "HTTP 502" >&2; exit 1; }
case "$1 $2" in
  "issue view")
    read_state issue '{"title":"Guests can order","body":"No account.","url":"https://github.example/ada/shop/issues/12","state":"OPEN"}' ;;
  "repo view") echo '{"nameWithOwner":"ada/shop","defaultBranchRef":{"name":"main"}}' ;;
  "pr list")
    printf '[{"number":9,"url":"-","state":"OPEN","isCrossRepository":true,"headRepositoryOwner":{"login":"eve"}}'
    if [ -e "$forge/body" ]; then
      body=$(sed 's/\\/\\\\/g; s/"/\\"/g; s/$/\\n/' "$forge/body" | tr -d '\n')
      printf ',{"number":7,"url":"%s",%s,"isDraft":%s,"body":"%s"}' $url "$(format_fields)" "$(read_state draft false)" "$body"
    fi
    echo ']' ;;
  "pr create")
    cat >"$forge/body"
    case " $* " in *" --draft "*) printf true >"$forge/draft" ;; esac
    echo $url ;;
  "pr edit") cat >"$forge/body" ;;
  "pr ready") if [ "$4" = --undo ]; then printf true; else printf false; fi >"$forge/draft" ;;
  "pr view")
    fields=$(format_fields)
    printf '{%s,"statusCheckRollup":%s,"reviews":%s,"comments":%s}\n' "$fields" \
      "$(read_state "checks.$(git -C ~/origin.git rev-parse rowel/A)" "$(read_state checks '[]')")" \
      "$(read_state reviews '[]')" "$(read_state comments '[]')" ;;
  "api graphql")
    printf '{"data":{"repository":{"pullRequest":{"reviewThreads":{"nodes":%s}}}}}' "$(read_state threads '[]')" ;;
  "api repos/ada/shop/collaborators/ada/permission") echo '{"permission":"write"}' ;;
  "api repos/ada/shop/collaborators/eve/permission") echo '{"permission":"read"}' ;;
  "api "*) echo '{"status":"404"}'; exit 1 ;;
  "run view") read_state log ;;
  *) echo "the scripted gh does not know: $*" >&2; exit 1 ;;
esac

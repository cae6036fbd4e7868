# Performs each step correctly, unless the test's `case $task.$step.$try` in ~/cases says otherwise.
executor=$1
prompt=$(cat)
task=$ROWEL_TASK
step=$ROWEL_STEP
# A workflow sets neither variable.
if [ -z "$step" ]; then
  case $prompt in
    Implement*) step=implement ;;
    Review* | Verify*) step=verify ;;
  esac
fi
records=~/records
[ -d "$records" ] || records=${TMPDIR:-~}
echo "$task $step $executor" >>"$records/calls"
try=$(grep -c "^$task $step " "$records/calls")
printf '%s\n' "$prompt" >"$records/prompt.$task.$step.$try"

verdict() {
  printf '%s\n' '| Requirement | Status | Evidence |' "| R1 | $1 | seen in the code |" '' \
    '| Scenario | Status | Evidence |' "| Works | $1 | the tests |"
}
# Waits until the test ends the run.
block() {
  echo >"$records/blocked"
  sleep 1000
}
# Waits until the record $1 contains the text $2.
wait_for() {
  until grep -qs "$2" "$records/$1"; do sleep 0.05; done
}
succeed() {
  case $step in
    implement) echo "try $try" >>"$task.txt" && printf '### Solution\nSee `%s.txt:1`.\n' "$task" ;;
    verify) verdict MET ;;
    *) echo "Nothing more to say." ;;
  esac
}
. ~/cases

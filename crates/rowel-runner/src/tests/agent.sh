# Performs each step correctly, unless an arm of the test's `case $task.$step.$attempt` matches.
executor=$1
task=$ROWEL_TASK
step=$ROWEL_STEP
prompt=$(cat)
echo "$task $step $executor" >>~/calls
attempt=$(grep -c "^$task $step " ~/calls)
printf '%s\n' "$prompt" >~/"prompt.$task.$step.$attempt"

print_review() {
  printf '%s\n' '| Requirement | Status | Evidence |' "| R1 | $1 | seen in the code |" '' \
    '| Scenario | Status | Evidence |' "| Works | $1 | the tests |"
}
# Waits until the file $1 in the home directory contains the text $2.
wait_for_text() {
  until grep -qs "$2" ~/"$1"; do sleep 0.02; done
}
run_default() {
  case $step in
    implement) echo "attempt $attempt" >"$task.txt" ;;
    verify) print_review MET ;;
  esac
}
. ~/cases

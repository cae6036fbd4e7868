# What the scripted agent of the flow tests does here.
case $step in
  refine)
    printf '%s\n' '### Background' 'It is needed.' '### Requirements' '- [ ] R1. It works.' \
      '### Acceptance Criteria' 'Scenario: Works' '  Given a cart' '  When it is shown' '  Then it has a total' \
      '### Design' 'One file.' '### Plan' '- [ ] Write it.' ;;
  specify)
    printf '%s\n' '### Scope' 'In: orders.' 'Out: refunds.' '### Acceptance Criteria' '- [ ] Works' ;;
  plan)
    # `claude.sh` does not escape quotes.
    echo '[{\"name\": \"Take orders\", \"acceptance_criteria\": [\"Works\"]}]' ;;
  *) succeed ;;
esac

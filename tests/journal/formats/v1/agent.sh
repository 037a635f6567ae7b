echo "$ORCHESTRATOR_TASK" >> calls
text="by $ORCHESTRATOR_MODEL"
case "$ORCHESTRATOR_ROLE $ORCHESTRATOR_TASK $ORCHESTRATOR_ATTEMPT" in
  "checker "*" 0") text='VERDICT: INCONCLUSIVE' ;;
  "checker "*) text='VERDICT: PASS' ;;
  *broken*) echo boom >&2; exit 1 ;;
  *limited*) [ -e limited ] || { touch limited; exit 75; } ;;
  *ask*) grep -q answered || text='Which one?\nVERDICT: NEEDS_HUMAN' ;;
esac
printf '{"text": "%s", "cost_usd": 0.01, "served_model": "served", "usage": {"input_tokens": 9, "output_tokens": 2}}' "$text"

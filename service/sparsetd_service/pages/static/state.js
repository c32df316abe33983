// The form "Try a state".
const MAX_ACTIONS_SHOWN = 12;
const TIE_TOLERANCE = 1e-9;

// The state in the form "Try a state", as a list of values or an object by column name.
function readState(form) {
  const isObservation = form.dataset.field === "observations";
  const parse = (text) => {
    if (text.trim() === "") return null;
    return isObservation ? text : Number(text);
  };
  const wholeRow = find("[data-row]", form);
  if (wholeRow) return wholeRow.value.split(/[,\t]/).map(parse);
  const fields = findAll("[data-column]", form);
  if (!isObservation) return fields.map((field) => parse(field.value));
  return Object.fromEntries(fields.map((field) => [field.dataset.column, parse(field.value)]));
}

// The actions that have a value in the one state of `answer`, best first.
function rankActions(answer) {
  return Object.entries(answer.q ?? {})
    .map(([action, [q]]) => ({ action, q, isSupported: answer.supported[action][0] }))
    .filter(({ q }) => q !== null)
    .sort((first, second) => second.q - first.q);
}

function answerSentence(answer, rankedActions) {
  if (answer.actions?.[0] === null) return element("p", "The data supports no action in this state.");
  const [best, runnerUp] = rankedActions.filter(({ isSupported }) => isSupported);
  if (runnerUp && Math.abs(best.q - runnerUp.q) <= TIE_TOLERANCE * Math.abs(best.q)) {
    return element("p", `The best actions are level here; ${answer.actions[0]} is only the commonest.`);
  }
  const sentence = element("p", answer.actions ? "The best supported action is " : "This state is worth ");
  sentence.append(element("b", answer.actions ? String(answer.actions[0]) : formatNumber(answer.values[0])));
  if (answer.sampling_errors) {
    const samplingError = Number(answer.sampling_errors[0].toPrecision(2));
    sentence.append(`, with a sampling error of ${formatNumber(samplingError)}`);
  }
  sentence.append(".");
  return sentence;
}

async function askValue(form) {
  const state = readState(form);
  const result = find(".result", form);
  result.replaceChildren();
  const answer = await post(`${form.dataset.path}?sampling_error=true`, { [form.dataset.field]: [state] });
  const rankedActions = rankActions(answer);
  result.append(answerSentence(answer, rankedActions));
  for (const { action, q, isSupported } of rankedActions.slice(0, MAX_ACTIONS_SHOWN)) {
    const warning = isSupported ? "" : " (too little data here)";
    result.append(element("div", `${action}: ${formatNumber(q)}${warning}`, "soft"));
  }
  for (const diagnostic of answer.diagnostics ?? []) result.append(element("p", diagnostic.message, "alert"));
}

SUBMIT_HANDLERS.value = askValue;

// The form "Try a state".
const MAX_ACTIONS_SHOWN = 12;
const TIE_TOLERANCE = 1e-9;

// For a diagnostic whose message speaks of the API, what the form says in its place.
const STATE_NOTES = {
  step_needed: "The best action changes as an episode goes on. Fill in the step to get the one for that moment.",
};
// Without a basis the messages give features by their index, which the form does not show.
const FEATURE_NOTES = {
  outside_data: "Some of these values lie far outside the data, so the answer is a guess.",
  unseen_feature: "Some of these values were always 0 in the data, so the answer is a guess.",
};

// Withdraws the question that is under way, if there is one.
let stateQuestion = new AbortController();

// The state in the form "Try a state", as a list of values or an object by column name.
function readState(form) {
  const isObservation = form.dataset.field === "observations";
  const parse = (text) => {
    if (text.trim() === "") return null;
    return isObservation ? text : Number(text);
  };
  const wholeRow = find("[data-row]", form);
  if (wholeRow) return wholeRow.value.split(/[,\t]/).map(parse);
  if (isObservation) {
    return Object.fromEntries(findAll("[data-column]", form).map((field) => [field.dataset.column, parse(field.value)]));
  }
  const row = [];
  for (const field of findAll("[data-position]", form)) row[field.dataset.position] = parse(field.value);
  return row;
}

// The actions that have a value in the one state of `answer`, best first.
function rankActions(answer) {
  return Object.entries(answer.q ?? {})
    .map(([action, [q]]) => ({ action, q, isSupported: answer.supported[action][0] }))
    .filter(({ q }) => q !== null)
    .sort((first, second) => second.q - first.q);
}

// Whether the model has nothing to go on, so that its 0 is no estimate.
function isUnknownState(answer) {
  const codes = (answer.diagnostics ?? []).map(({ code }) => code);
  return codes.includes("unseen_state") || (codes.includes("unseen_feature") && answer.values[0] === 0);
}

function valueSentence(answer, units) {
  const sentence = element("p", "This state is worth ");
  sentence.append(element("b", formatNumber(answer.values[0])), units && ` ${units}`, ".");
  const samplingError = answer.sampling_errors?.[0];
  if (samplingError) {
    const rounded = formatNumber(Number(samplingError.toPrecision(2)));
    sentence.append(` With other data like this, that would typically move by ${rounded} (its sampling error).`);
  }
  return sentence;
}

function actionSentence(action, rankedActions) {
  if (action === null) return element("p", "The data supports no action in this state.");
  const [best, runnerUp] = rankedActions.filter(({ isSupported }) => isSupported);
  if (runnerUp && Math.abs(best.q - runnerUp.q) <= TIE_TOLERANCE * Math.abs(best.q)) {
    return element("p", `The best actions are level here; ${action} is only the commonest.`);
  }
  const sentence = element("p", "The best supported action is ");
  sentence.append(element("b", String(action)), ".");
  return sentence;
}

function describeAnswer(answer, { units, field }) {
  if (isUnknownState(answer)) {
    const sentence = element("p", `The ${answer.actions ? "best action in" : "value of"} this state is `);
    sentence.append(element("b", "unknown"), ": it never occurs in the data.");
    return [sentence];
  }
  const rankedActions = rankActions(answer);
  const parts = [answer.actions ? actionSentence(answer.actions[0], rankedActions) : valueSentence(answer, units)];
  for (const { action, q, isSupported } of rankedActions.slice(0, MAX_ACTIONS_SHOWN)) {
    const words = [`${action}:`, formatNumber(q), units, isSupported ? "" : "(too little data here)"];
    parts.push(element("div", words.filter(Boolean).join(" "), "soft"));
  }
  const notes = field === "phi" ? FEATURE_NOTES : STATE_NOTES;
  for (const { code, message } of answer.diagnostics ?? []) parts.push(element("p", notes[code] ?? message, "alert"));
  return parts;
}

function clearAnswer(form) {
  stateQuestion.abort();
  find(".result", form).replaceChildren();
  find("[role=alert]", form).hidden = true;
}

async function askValue(form) {
  clearAnswer(form);
  stateQuestion = new AbortController();
  const { signal } = stateQuestion;
  const body = JSON.stringify({ [form.dataset.field]: [readState(form)] });
  const request = { method: "POST", body, headers: { "Content-Type": "application/json" }, signal };
  try {
    const response = await api(`${form.dataset.path}?sampling_error=true`, request);
    const answer = await response.json();
    if (!signal.aborted) find(".result", form).append(...describeAnswer(answer, form.dataset));
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

SUBMIT_HANDLERS.value = askValue;

INITIALISERS.push(() => {
  const form = find("[data-submit=value]");
  form?.addEventListener("input", () => clearAnswer(form));
  // A browser cannot point at a faulty field while it is folded away.
  form?.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
});

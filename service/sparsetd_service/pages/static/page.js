// Every page works through the API. Text from the server is only ever set as text.
const MAX_ACTIONS_SHOWN = 12;
const TIE_TOLERANCE = 1e-9;

const ROOT = document.querySelector("script[data-root]").dataset.root;

const find = (selector, within = document) => within.querySelector(selector);
const findAll = (selector, within = document) => [...within.querySelectorAll(selector)];
const formatNumber = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function fetchWithKey(path, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = { ...options.headers };
  if (key) headers.Authorization = `Bearer ${key}`;
  return fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer. Check that it is running, then try again.");
  });
}

// The response to a request. An error is thrown with the server's own message.
async function api(path, options) {
  const response = await fetchWithKey(path, options);
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  const message = problem.detail ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { modelId: problem.model_id });
}

// Sends a file as it is, or anything else as JSON, and parses the answer.
async function post(path, content, mediaType = "application/json") {
  const body = content instanceof Blob ? content : JSON.stringify(content);
  const response = await api(path, { method: "POST", body, headers: { "Content-Type": mediaType } });
  return response.json();
}

// Runs `work` unless the form of `origin` is busy, and shows what goes wrong in the nearest alert.
async function withAlert(origin, work) {
  const form = origin.closest("form");
  const alert = find("[role=alert]", form ?? document);
  if (form?.hasAttribute("aria-busy")) return;
  alert.hidden = true;
  form?.setAttribute("aria-busy", "true");
  try {
    await work();
  } catch (error) {
    alert.textContent = error.message;
    alert.hidden = false;
    alert.scrollIntoView({ block: "nearest" });
  } finally {
    form?.removeAttribute("aria-busy");
  }
}

// A browser sends no key when it follows a link, so the locked page fetches the real one.
async function unlock() {
  const response = await fetchWithKey(location.href, { headers: { Accept: "text/html" } });
  if (response.status === 401) {
    sessionStorage.removeItem("key");
    throw new Error("That is not this server's key.");
  }
  const text = await response.text();
  const unlocked = new DOMParser().parseFromString(text, "text/html");
  const isPage = response.headers.get("content-type").startsWith("text/html");
  const content = isPage ? find("main", unlocked).childNodes : [element("pre", text)];
  find("main").replaceChildren(...content);
  document.title = unlocked.title;
  initialisePage();
}

function submitKey() {
  const key = find("#key").value.trim();
  if (!/^[!-~]+$/.test(key)) throw new Error("That is not this server's key.");
  sessionStorage.setItem("key", key);
  return unlock();
}

// Starts a fit and goes to its page, which also explains a fit that has already failed.
async function startFit(form, datasetId) {
  const request = { dataset_id: datasetId, gamma: form.elements.gamma.valueAsNumber };
  if (form.elements.horizon.value) request.horizon = form.elements.horizon.valueAsNumber;
  for (const name of ["policy", "basis", "method"]) {
    const field = form.elements[name];
    if (field.value && !field.closest("[hidden]")) request[name] = field.value;
  }
  const model = await post(`${ROOT}/fit?wait=0`, request).catch((error) => {
    if (!error.modelId) throw error;
    return { id: error.modelId };
  });
  location.assign(`${ROOT}/ui/models/${model.id}`);
}

async function watchFit(progressBar) {
  for (;;) {
    const response = await api(`${progressBar.dataset.watch}?wait=0.5`);
    const model = await response.json();
    if (model.finished_at) return location.reload();
    progressBar.value = model.progress;
    find("[role=status]").textContent = model.status === "queued" ? "Waiting for a free worker." : "";
  }
}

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

// Saves a link's file through the API, since following the link would send no key.
async function download(link) {
  const response = await api(link.href);
  const address = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href: address, download: link.download }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60000);
}

// The discount in words: its half-life is log ½ / log γ steps.
function describeDiscount(gamma, hasHorizon) {
  if (gamma === 1 && hasHorizon) return "Every reward within the horizon counts in full.";
  if (gamma === 1) return "Every reward counts in full; episodes must end.";
  if (gamma === 0) return "Only the next reward counts.";
  if (!(gamma > 0 && gamma < 1)) return "Use a number from 0 to 1.";
  const halfLife = Number((Math.log(0.5) / Math.log(gamma)).toPrecision(2));
  return `A reward counts half after ${formatNumber(halfLife)} steps.`;
}

// By a form's data-submit. `uploadAndFit` is in upload.js, which follows in the same script.
const SUBMIT_HANDLERS = {
  upload: uploadAndFit,
  fit: (form) => startFit(form, form.dataset.dataset),
  value: askValue,
  unlock: submitKey,
};

document.addEventListener("submit", (event) => {
  const form = event.target;
  const handler = SUBMIT_HANDLERS[form.dataset.submit];
  if (!handler) return;
  event.preventDefault();
  withAlert(form, () => handler(form));
});

document.addEventListener("click", ({ target }) => {
  const { cancel: cancelPath, delete: deletePath, then: nextPage, question } = target.dataset;
  if (cancelPath) withAlert(target, () => api(cancelPath, { method: "POST" }));
  if (deletePath && confirm(question)) {
    withAlert(target, async () => {
      await api(deletePath, { method: "DELETE" });
      location.assign(nextPage);
    });
  }
});

document.addEventListener("click", (event) => {
  if (!event.target.matches("a[download]") || !sessionStorage.getItem("key")) return;
  event.preventDefault();
  withAlert(event.target, () => download(event.target));
});

document.addEventListener("input", ({ target }) => {
  if (target.name !== "gamma" && target.name !== "horizon") return;
  const { gamma, horizon } = target.form.elements;
  if (target === gamma) gamma.dataset.edited = "true";
  // As in the API, a horizon means no discount unless the user asks for one.
  if (!gamma.dataset.edited) gamma.value = horizon.value ? "1" : gamma.defaultValue;
  find("#discount").textContent = describeDiscount(gamma.valueAsNumber, Boolean(horizon.value));
});

function initialisePage() {
  const keyForm = find("[data-submit=unlock]");
  if (keyForm && sessionStorage.getItem("key")) {
    keyForm.hidden = true;
    withAlert(keyForm, () => unlock().finally(() => { keyForm.hidden = false; }));
  }
  find("#key")?.focus();
  for (const progressBar of findAll("[data-watch]")) withAlert(progressBar, () => watchFit(progressBar));
  for (const placeholder of findAll("[data-load]")) {
    withAlert(placeholder, async () => {
      const response = await api(placeholder.dataset.load);
      // This is a template of the server's, which has escaped what it holds.
      placeholder.innerHTML = await response.text();
    });
  }
}

initialisePage();

// Every page works through the API. Text from the server is only ever set as text.
const ROOT = document.querySelector("script[data-root]").dataset.root;

// The other scripts follow this one in a single module, and add to these tables.
// For a form's data-submit, what submitting it does.
const SUBMIT_HANDLERS = {};
// For a form's data-submit: how to save and restore what is not in its named controls.
const FORM_MEMORIES = {};
// For a form's data-submit, what to do when it has a new file.
const FILE_HANDLERS = {};
// What to do once a page's content is there, which with a key is not at once.
const INITIALISERS = [];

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
  const message = problem.cause ?? problem.detail ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status, modelId: problem.model_id, questions: problem.questions });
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
  if (form?.hasAttribute("aria-busy")) return;
  const within = form?.querySelector("[role=alert]") ? form : document;
  clearError(within);
  form?.setAttribute("aria-busy", "true");
  try {
    await work();
  } catch (error) {
    showError(within, error);
  } finally {
    form?.removeAttribute("aria-busy");
  }
}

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

function initialisePage() {
  for (const initialise of INITIALISERS) initialise();
}

queueMicrotask(initialisePage);

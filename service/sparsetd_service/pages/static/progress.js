// The page of a fit that has not finished.
const POLL_TIMEOUT_MS = 15000;
const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 8000;

// The model as it is now, or null if the server, or a proxy before it, gave no usable answer.
async function pollFit(path) {
  const options = { signal: AbortSignal.timeout(POLL_TIMEOUT_MS) };
  const response = await fetchWithKey(`${path}?wait=0.5`, options).catch(() => null);
  if (response?.status === 404) throw new Error("This fit has been deleted.");
  if (response?.status === 401) throw new Error("The server asks for its key. Reload the page to give it.");
  return response?.ok ? response.json().catch(() => null) : null;
}

async function watchFit(progressBar) {
  const status = find("[role=status]");
  let delay = FIRST_RETRY_MS;
  try {
    for (;;) {
      const model = await pollFit(progressBar.dataset.watch);
      if (model?.finished_at) return location.reload();
      if (model) {
        delay = FIRST_RETRY_MS;
        progressBar.value = model.progress;
        status.textContent = model.status === "queued" ? "Waiting for other fits to finish." : "";
      } else {
        status.textContent = "The server does not answer. Reconnecting…";
        await new Promise((resolve) => setTimeout(resolve, delay));
        delay = Math.min(2 * delay, LAST_RETRY_MS);
      }
    }
  } catch (error) {
    find("h1").textContent = "The fit cannot be followed";
    for (const part of progressBar.parentElement.children) part.hidden = true;
    throw error;
  }
}

INITIALISERS.push(() => {
  for (const progressBar of findAll("[data-watch]")) withAlert(progressBar, () => watchFit(progressBar));
});

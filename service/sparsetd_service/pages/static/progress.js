// The page of a fit that has not finished.

async function watchFit(progressBar) {
  for (;;) {
    const response = await api(`${progressBar.dataset.watch}?wait=0.5`);
    const model = await response.json();
    if (model.finished_at) return location.reload();
    progressBar.value = model.progress;
    find("[role=status]").textContent = model.status === "queued" ? "Waiting for a free worker." : "";
  }
}

INITIALISERS.push(() => {
  for (const progressBar of findAll("[data-watch]")) withAlert(progressBar, () => watchFit(progressBar));
});

// The parts of a model's page that are fetched later, since they may take a refit.

INITIALISERS.push(() => {
  for (const placeholder of findAll("[data-load]")) {
    withAlert(placeholder, async () => {
      const response = await api(placeholder.dataset.load);
      // This is a template of the server's, which has escaped what it holds.
      placeholder.innerHTML = await response.text();
    });
  }
});

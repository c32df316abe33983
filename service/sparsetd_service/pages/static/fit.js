// The options of a fit.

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

// The discount in words: its half-life is log ½ / log γ steps.
function describeDiscount(gamma, hasHorizon) {
  if (gamma === 1 && hasHorizon) return "Every reward within the horizon counts in full.";
  if (gamma === 1) return "Every reward counts in full; episodes must end.";
  if (gamma === 0) return "Only the next reward counts.";
  if (!(gamma > 0 && gamma < 1)) return "Use a number from 0 to 1.";
  const halfLife = Number((Math.log(0.5) / Math.log(gamma)).toPrecision(2));
  return `A reward counts half after ${formatNumber(halfLife)} steps.`;
}

document.addEventListener("input", ({ target }) => {
  if (target.name !== "gamma" && target.name !== "horizon") return;
  const { gamma, horizon } = target.form.elements;
  if (target === gamma) gamma.dataset.edited = "true";
  // As in the API, a horizon means no discount unless the user asks for one.
  if (!gamma.dataset.edited) gamma.value = horizon.value ? "1" : gamma.defaultValue;
  find("#discount").textContent = describeDiscount(gamma.valueAsNumber, Boolean(horizon.value));
});

SUBMIT_HANDLERS.fit = (form) => startFit(form, form.dataset.dataset);

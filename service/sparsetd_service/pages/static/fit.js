// The options of a fit, asked for in the table's own unit of time.
// How many of each unit a value looks ahead by default.
const USUAL_HORIZONS = { year: 5, quarter: 4, month: 12, week: 26, day: 30, hour: 24, minute: 60, second: 60 };
const USUAL_GAMMA = 0.9;
const USUAL_YEARLY_RATE = 10;
const USUAL_N_PERIODS = 12;
// In per cent. A higher rate is round by chance, as for γ = 0.5 a month.
const MAX_YEARLY_RATE = 100;
// In per cent: the last digit of γ, compounded over a year of seconds.
const RATE_ROUNDING_ERROR = 1e-6;

// How long a step of the form's table lasts. `time_unit` is missing if that is not known.
let stepUnits = {};

const yearsPerStep = () => (stepUnits.step_length * SECONDS_IN[stepUnits.time_unit]) / SECONDS_IN.year;
const isEdited = (control) => "edited" in control.dataset;
const asksAboutActions = ({ elements: { policy } }) => Boolean(policy.value) && !policy.closest("label").hidden;

// As in "months" or "periods of 30 days".
function stepNoun(ending = "") {
  const { step_length: length, time_unit: unit } = stepUnits;
  if (!unit) return `step${ending}`;
  return length === 1 ? unit + ending : `period${ending} of ${formatNumber(length)} ${unit}s`;
}

function setUnits(form, units) {
  stepUnits = units;
  followFitFields(form);
}

// Takes the units that the upload found, and stops if the fit would not be the one that was shown.
function confirmUnits(form, units) {
  const shown = stepNoun();
  const numbers = () => [form.elements.horizon.value, gammaOf(form)].join();
  const shownNumbers = numbers();
  setUnits(form, units);
  if (numbers() === shownNumbers && [stepNoun(), "step"].includes(shown)) return;
  const question = { field: "horizon", prompt: `Are these the numbers that you want, in ${stepNoun("s")}?` };
  throw Object.assign(new Error(describeStep(shown)), { questions: [question] });
}

function describeStep(shown) {
  if (!stepUnits.time_unit) return `A step of this table has no known length, and is not one ${shown}.`;
  return `A step of this table is one ${stepNoun()}${shown === "step" ? "" : `, not one ${shown}`}.`;
}

// Fills in the fields that the user has left alone, and says what they mean together.
function followFitFields(form) {
  const { horizon, discount, discount_unit: discountUnit } = form.elements;
  const unit = stepUnits.time_unit;
  // A horizon is for the values of states.
  horizon.disabled = asksAboutActions(form);
  horizon.closest("label").hidden = horizon.disabled;
  if (!isEdited(horizon)) horizon.value = !unit ? "" : stepUnits.step_length === 1 ? USUAL_HORIZONS[unit] : USUAL_N_PERIODS;
  const hasHorizon = !horizon.disabled && Boolean(horizon.value);

  const [yearly, perStep] = discountUnit.options;
  perStep.text = `γ per ${stepNoun()}`;
  yearly.hidden = yearly.disabled = !unit && !(isEdited(discount) && yearly.selected);
  if (!isEdited(discount) && !isEdited(discountUnit)) discountUnit.value = unit && hasHorizon ? "year" : "step";
  const isYearly = discountUnit.value === "year";
  if (!isEdited(discount)) {
    // The time that is left is not discounted, if episodes are seen to end.
    const isWanted = !(hasHorizon || ("countsTimeLeft" in form.dataset && !horizon.disabled)) || isEdited(discountUnit);
    discount.value = !isWanted ? "" : isYearly ? USUAL_YEARLY_RATE : USUAL_GAMMA;
  }
  discount.max = isYearly ? "" : "1";
  discount.setCustomValidity(isYearly && discount.value && !unit ? "The table does not say how long a step is, so give γ." : "");

  find("#horizon-unit", form).textContent = stepNoun("s");
  find("#meaning", form).textContent = describeValue(gammaOf(form), hasHorizon && horizon.valueAsNumber);
}

// The discount factor of one step. At a yearly rate r, a year's is 1 / (1 + r).
function gammaOf({ elements: { discount, discount_unit: discountUnit } }) {
  if (!discount.value) return 1;
  if (discountUnit.value === "step") return discount.valueAsNumber;
  return (1 + discount.valueAsNumber / 100) ** -yearsPerStep();
}

// Shows an earlier model's γ as a yearly rate, if a rate that one would type gives it.
function showAsYearlyRate(form) {
  const { discount, discount_unit: discountUnit } = form.elements;
  const rate = 100 * (discount.valueAsNumber ** (-1 / yearsPerStep()) - 1);
  const typed = Number(rate.toFixed(2));
  if (!(rate <= MAX_YEARLY_RATE && Math.abs(rate - typed) < RATE_ROUNDING_ERROR)) return;
  discount.value = typed;
  discountUnit.value = "year";
  followFitFields(form);
}

// What a value will count. The half-life of a discount is log ½ / log γ steps.
function describeValue(gamma, horizon) {
  if (!(gamma >= 0 && gamma <= 1)) return "";
  if (gamma === 0) return "Only the next reward counts.";
  const span = horizon ? `the rewards of the next ${horizon === 1 ? stepNoun() : `${formatNumber(horizon)} ${stepNoun("s")}`}` : "all the rewards still to come";
  if (gamma === 1) return `A value adds up ${span}.${horizon ? "" : " Some episodes must have ended for good."}`;
  const halfLife = Number((Math.log(0.5) / Math.log(gamma)).toPrecision(2));
  return `A value adds up ${span}, and one counts half after ${formatNumber(halfLife)} ${stepNoun("s")}.`;
}

// Starts a fit and goes to its page, which also explains a fit that has already failed.
async function startFit(form, datasetId) {
  const { horizon, policy, basis, method, model_name: name } = form.elements;
  const request = { dataset_id: datasetId, gamma: gammaOf(form), method: method.value };
  if (horizon.value && !horizon.disabled) request.horizon = horizon.valueAsNumber;
  if (asksAboutActions(form)) request.policy = policy.value;
  if (basis.value) request.basis = basis.value;
  if (name.value.trim()) request.name = name.value.trim();
  rememberForm(form);
  const model = await post(`${ROOT}/fit?wait=0`, request).catch((error) => {
    if (!error.modelId) throw error;
    return { id: error.modelId };
  });
  location.assign(`${ROOT}/ui/models/${model.id}`);
}

SUBMIT_HANDLERS.fit = (form) => startFit(form, form.dataset.dataset);
FORM_MEMORIES.fit = { save: () => true, restore: followFitFields };

INITIALISERS.unshift(() => {
  const form = find("[data-submit=fit]");
  if (!form) return;
  setUnits(form, JSON.parse(form.dataset.units));
  if (isEdited(form.elements.discount)) showAsYearlyRate(form);
});

document.addEventListener("input", ({ target }) => {
  if (!target.closest("[data-fit]")) return;
  target.dataset.edited = "";
  followFitFields(target.form);
});

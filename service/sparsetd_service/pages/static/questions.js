// A problem's questions, each asked beside the control that takes its answer.

// Shows an error in the alert of a form or, if it comes with questions, above the first of them.
function showError(within, error) {
  const alert = find("[role=alert]", within);
  alert.textContent = error.message;
  alert.hidden = false;
  const blocks = within.elements ? (error.questions ?? []).map((question) => askQuestion(within, question)) : [];
  if (blocks.length) {
    const first = find(".question", within);
    alert.before(element("span", "", "alert-place"));
    first.before(alert);
    findAll(".question", within).at(-1).append(continueButton());
    find("input, button", first)?.focus({ preventScroll: true });
  }
  alert.scrollIntoView({ block: blocks.length ? "center" : "nearest" });
}

function clearError(within) {
  const alert = find("[role=alert]", within);
  alert.hidden = true;
  find(".alert-place", within)?.replaceWith(alert);
  for (const block of findAll(".question", within)) block.remove();
}

function continueButton() {
  const paragraph = element("p", "");
  // Later steps that are hidden must not keep the form from going on.
  paragraph.append(Object.assign(element("button", "Continue"), { formNoValidate: Boolean(find("#rest[hidden]")) }));
  return paragraph;
}

function askQuestion(form, question) {
  const block = element("fieldset", "", "question");
  block.append(element("legend", question.prompt));
  const place = find(`[data-asks~="${question.field}"]`, form);
  const control = form.elements[question.field];
  // The form has its own controls for a fit's options, in other units than the API's.
  const choices = place?.closest("[data-fit]") ? [] : question.choices;
  for (const choice of choices) block.append(choiceLabel(question.field, choice));
  if (question.is_open && !place?.closest("[data-fit]")) {
    const typed = document.createElement("input");
    typed.addEventListener("input", () => { for (const radio of findAll(":checked", block)) radio.checked = false; });
    typed.addEventListener("change", () => answerQuestion(form, question.field, typed.value.trim()));
    const label = element("label", choices.length ? "Or type another" : "Your answer", "typed");
    label.append(typed);
    block.append(label);
  }
  // A question stands above a folded section, so that the rest of it stays out of the way.
  (place ?? control?.closest("details") ?? control?.closest(".fields") ?? find("[data-asks=others]", form)).before(block);
  return block;
}

// One answer to tick. Several values of a column may mark an ending, as died and discharged do.
function choiceLabel(option, choice) {
  const isEndingValue = ENDING_ROLES.includes(option) && choice.value.endsWith(`:${choice.label}`);
  const input = Object.assign(document.createElement("input"), { type: isEndingValue ? "checkbox" : "radio", name: `asked ${option}`, value: choice.label });
  input.addEventListener("change", () => {
    const block = input.closest(".question");
    for (const other of findAll(":checked", block)) other.checked = other.type === input.type;
    const ticked = findAll(":checked", block).map((each) => each.value);
    answerQuestion(input.form, option, isEndingValue ? choice.value.slice(0, -choice.label.length) + ticked.join() : choice.value);
  });
  const label = element("label", "", "choice");
  label.append(input, element("span", choice.label));
  return label;
}

// Gives a column the role that was asked for, or else sets the option of that name.
function answerQuestion(form, option, value) {
  if (giveRole(option, value)) return;
  const control = optionControl(form, option);
  setValue(control, value);
  control.dispatchEvent(new Event("change", { bubbles: true }));
}

// The control of an option. One that the form lacks is added, out of sight.
function optionControl(form, name) {
  if (!form.elements[name]) find("[data-answers]", form).append(Object.assign(document.createElement("input"), { type: "hidden", name }));
  return form.elements[name];
}

// Sets a control's value, which a <select> first gets as an option if it lacks it.
function setValue(control, value) {
  if (control.options && ![...control.options].some((option) => option.value === value)) control.add(new Option(value));
  control.value = value;
}

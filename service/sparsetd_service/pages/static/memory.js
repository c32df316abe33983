// A form's choices are kept with the page's entry in the history, so that Back brings them back.

function rememberForm(form) {
  const memory = FORM_MEMORIES[form?.dataset.submit];
  if (!memory) return;
  const controls = findAll("[name]:not([type=file], .question *)", form);
  const values = controls.map((control) => [control.name, control.value, "edited" in control.dataset]);
  const more = memory.save(form);
  history.replaceState(more ? { values, more } : null, "");
}

INITIALISERS.push(() => {
  const form = findAll("form").find((each) => each.dataset.submit in FORM_MEMORIES);
  if (!form || !history.state) return;
  for (const [name, value, isEdited] of history.state.values) {
    const control = optionControl(form, name);
    setValue(control, value);
    control.toggleAttribute("data-edited", isEdited);
  }
  FORM_MEMORIES[form.dataset.submit].restore(form, history.state.more);
});

// On the window, this runs after the handlers that follow the change.
addEventListener("change", ({ target }) => rememberForm(target.form));

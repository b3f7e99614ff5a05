// A modal dialog around a form.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { Form } from "./form.js";
import { button, iconButton } from "./widgets.js";

/**
 * `body` renders the fields of `form`. `save` gets the revision that the form was filled in under,
 * and the dialog closes when it succeeds, so it takes no typing meanwhile. With no `save`, there is
 * only something to read. If that is `shownOnce`, only the dialog's own buttons close it.
 */
export function openDialog(app, { title, form = new Form(app), body, action, danger, save, saved, shownOnce }) {
  function onsubmit(event) {
    event.preventDefault();
    if (!save) return;
    app.focus("dialog [type=submit]");
    app.act(form.id, async () => {
      const done = await form.submit(save);
      // It may have been closed meanwhile, and another opened.
      const inFront = app.dialog?.form === form;
      if (!done) return inFront || app.tell(`${title}: ${form.complaints().join(" ")}`, "bad");
      if (inFront) app.close();
      await saved?.();
    });
  }
  const onclose = ({ target }) => target.isConnected && app.close();
  // The second click of a double click was meant for what stood here before.
  const dismiss = ({ detail }) => detail > 1 || app.close();
  const render = () =>
    h(
      "dialog",
      { id: form.id, "aria-label": title, closedby: shownOnce && "none", onclose, oncancel: (event) => shownOnce && event.preventDefault() },
      h(
        "form",
        { onsubmit, novalidate: true },
        h("header", {}, h("h2", {}, title), iconButton("close", t("Close"), { onclick: dismiss })),
        h("div", { class: "dialog-body", inert: form.saving }, body(form), form.failure()),
        h(
          "footer",
          {},
          button(save ? t("Cancel") : t("Done"), { onclick: dismiss }),
          save && button(action, { type: "submit", kind: danger ? "danger" : "primary", busy: app.isBusy(form.id) }),
        ),
      ),
    );
  app.open({ form, render, shownOnce });
}

export function confirm(app, { text, ...dialog }) {
  openDialog(app, { ...dialog, danger: true, body: () => h("p", {}, text) });
}

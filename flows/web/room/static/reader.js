// A reader's page: one study after another.

import { Field } from "./field.js";
import { byId, element, mayPass, onAltKeys, post, request, say } from "./page.js";
import { Ticks } from "./ticks.js";
import { sendUnsent, Typing } from "./typing.js";
import { Viewer } from "./viewer.js";

const ASK_AGAIN_AFTER = 1500;
const TOO_SOON_TO_SIGN = 500;
const DOUBLE_CLICK = 500;

const base = location.pathname;
const viewer = new Viewer(byId("viewer"));
const fields = byId("ticks")
  ? { findings: new Ticks(byId("ticks"), edited) }
  : { findings: new Field(byId("findings"), edited), impression: new Field(byId("impression"), edited) };
const studyAddress = (alias) => `${base}/studies/${alias}`;

let screen = {}; // What the server last sent.
let typing = null;
let shownAt = null; // When this study's images were drawn.
let earlier = null; // The signed studies that Back has yet to visit.
let beforeAccepting = []; // The texts that Alt+Z goes back to.
let busy = false;
let timer = 0;

function show(sent, { delivered = false, revisited = false } = {}) {
  clearTimeout(timer);
  typing?.close(delivered);
  [screen, typing, shownAt, beforeAccepting] = [sent, null, null, []];
  const { study, form } = sent;
  if (!revisited) earlier = null;
  history.replaceState(null, "", revisited ? `#${study.alias}` : base);
  byId("signed").textContent = `· ${sent.signed} signed`;
  say(byId("problem"), "");
  say(byId("waiting"), sent.waiting);
  document.querySelector("main").hidden = !study;
  delete document.body.dataset.shown;
  if (!study) return askAgainSoon();

  byId("code").textContent = `Study ${study.code}`;
  byId("indication").textContent = study.indication || "None was given.";
  say(byId("identifiers"), Object.entries(study.identifiers).map((pair) => pair.join(" ")).join(" · "));
  say(byId("notice"), form.notice);
  byId("draft").hidden = !sent.draft;
  if (sent.draft) {
    const listed = (label, names) => names.length && `${label}: ${names.join(", ")}.`;
    say(byId("draft-warning"), sent.draft.warning);
    say(byId("denied"), listed("The model finds these unlikely", sent.draft.denied) || "");
    say(byId("not-assessed"), listed(fields.impression ? "Not assessed, whatever the template says" : "Not assessed", sent.draft.not_assessed) || "");
  }
  byId("sign").firstChild.textContent = sent.amends ? "Sign the amendment" : "Sign and next";
  byId("skip").textContent = sent.amends ? "Go on" : "Skip";
  byId("saved").textContent = "";
  typing = new Typing(studyAddress(study.alias), form, { saved, failed });
  showText(typing.text);
  showReplaced(form.replaced);
  // On a tablet, the keyboard would cover the images.
  if (!matchMedia("(pointer: coarse)").matches) fields.findings.area.focus();
  offerSentences([]);
  request(`${typing.address}/sentences`)
    .then((response) => response.json())
    .then((sentences) => screen === sent && offerSentences(sentences), console.warn);

  viewer.show(`${studyAddress(study.alias)}/images`, study.views).then(() => {
    if (screen !== sent) return;
    shownAt = performance.now();
    document.body.dataset.shown = study.alias;
    if (sent.upcoming) viewer.loadAhead(`${studyAddress(sent.upcoming.alias)}/images`, sent.upcoming.views);
  });
}

function offerSentences(sentences) {
  for (const field of Object.values(fields)) field.sentences = sentences;
}

function showText(text) {
  const offers = screen.draft?.offers ?? [];
  const marks = offers.filter(({ stated, finding }) => stated || screen.form.accepted.includes(finding) || finding === "text");
  for (const [name, field] of Object.entries(fields)) {
    field.marks = marks.flatMap((offer) => offer.marks).filter(Boolean);
    field.text = text[name];
  }
  for (let place = 0; place < 9; place++) altKeys[place + 1] = offers[place] && (() => accept(offers[place]));
  byId("offers").replaceChildren(...offers.map(offerRow));
}

function edited() {
  typing?.change({ findings: fields.findings.text, impression: fields.impression?.text ?? "" });
  byId("saved").textContent = "Saving";
  if (screen.draft) showText(typing.text);
}

/** The side on which the report has this offer's sentence: "" for none, and undefined if it lacks it. */
const sideOf = ({ sentences }) => Object.keys(sentences).findLast((side) => (fields.impression ? typing.text.findings : typing.text.findings.split("; ")).includes(sentences[side]));

function offerRow(offer, place) {
  const chosen = sideOf(offer);
  const buttons = Object.keys(offer.sentences).map((side) => {
    const label = side ? side[0].toUpperCase() + side.slice(1) : offer.stated ? "Stated" : "Accept";
    const key = side || place > 8 ? "" : element("kbd", {}, `Alt+${place + 1}`);
    const button = element("button", { type: "button", onclick: () => accept(offer, side) }, label, key);
    button.setAttribute("aria-pressed", side ? side === chosen : chosen !== undefined);
    button.onmousedown = (event) => event.preventDefault(); // The cursor stays in the report.
    return button;
  });
  const words = element("p", {}, element("strong", {}, offer.label), " ", fields.impression ? offer.sentences[chosen ?? ""] : "");
  return element("article", {}, words, element("div", { className: "buttons" }, ...buttons));
}

/** Without a `side`, a finding that is in the report already moves on to its next side. */
const accept = (offer, side) =>
  act(async () => {
    const sides = Object.keys(offer.sentences);
    side ??= sides[(sides.indexOf(sideOf(offer)) + 1) % sides.length];
    const text = await post(`${typing.address}/accept`, { ...typing.text, finding: offer.finding, side });
    beforeAccepting.push({ before: typing.text, after: text });
    screen.form.accepted.push(offer.finding);
    typing.change(text, offer.finding === "text");
    showText(text);
  });

/** Anything that was typed since is kept, under the other versions of the text. */
function undoAccepting() {
  if (busy || !beforeAccepting.length) return;
  const { before, after } = beforeAccepting.pop();
  replaceText(before, JSON.stringify(after) !== JSON.stringify(typing.text));
}

function showReplaced(texts) {
  const cards = [...texts].reverse().map((text) => {
    const use = element("button", { type: "button", className: "link", onclick: () => replaceText(text) }, "Use this text");
    return element("article", {}, element("p", { className: "report" }, `${text.findings}\n${text.impression}`), use);
  });
  byId("replaced").hidden = !cards.length;
  byId("replaced").lastChild.replaceChildren(...cards);
}

function saved(form, adopted) {
  if (adopted) showText(form.text);
  say(byId("notice"), form.notice);
  showReplaced(form.replaced);
  if (typing.isSaved && typing.isEdited) byId("saved").textContent = "Saved, not yet signed";
  if ("ofSaving" in byId("problem").dataset) complain("");
}

function failed(error) {
  byId("saved").textContent = "Kept in this browser";
  complain(`${error.message} What you type is kept in this browser${mayPass(error) ? ", and sent when it can be" : ""}.`);
  byId("problem").dataset.ofSaving = "";
}

function complain(message) {
  delete byId("problem").dataset.ofSaving;
  say(byId("problem"), message);
}

/** Do one thing at a time, with the text held still. `failure` starts the message if it fails. */
async function act(work, failure = "") {
  if (busy) return;
  const hold = (held) => Object.values(fields).forEach((field) => (field.area.readOnly = busy = held));
  hold(true);
  try {
    await work();
  } catch (error) {
    complain(`${failure} ${error.message}`.trim());
    if (!typing && mayPass(error)) askAgainSoon();
  } finally {
    hold(false);
  }
}

function askAgainSoon() {
  clearTimeout(timer);
  timer = setTimeout(() => (busy ? askAgainSoon() : typing || start()), ASK_AGAIN_AFTER);
}

const start = () =>
  act(async () => {
    await sendUnsent(base);
    const alias = /^#(\w+)$/.exec(location.hash)?.[1];
    const own = alias && (await post(`${studyAddress(alias)}/open`).catch(() => null));
    show(own || (await post(`${base}/next`)), { revisited: Boolean(own) });
  });

function sign(unusable = null, confirmed = false) {
  if (!typing || busy) return;
  if (unusable === null && shownAt === null) return complain("The images are still loading.");
  if (unusable === null && !typing.isEdited && performance.now() - shownAt < TOO_SOON_TO_SIGN) {
    return complain("This study has only just appeared, so it was not signed. Sign when you have read it.");
  }
  act(async () => {
    const { address, values } = typing;
    try {
      const next = await post(`${address}/sign`, { ...values, unusable, confirmed, amends: screen.amends, images_shown: viewer.hasEveryImage });
      say(byId("warning"), next.warning && `Study ${screen.study.code} is signed. ${next.warning}`);
      show(next, { delivered: true });
    } catch (error) {
      if (error.status === 428) {
        byId("confirm-dialog").querySelector("p").textContent = error.message;
        return byId("confirm-dialog").showModal();
      }
      if (error.status === 409) screen.amends = (await post(`${address}/open`)).amends;
      throw error;
    }
  }, "Not signed.");
}

const skip = () => typing && act(async () => show(await post(`${typing.address}/skip`, typing.values), { delivered: true }));

const replaceText = (text, keepOld = true) =>
  act(async () => {
    await typing.save();
    typing.change(text, keepOld);
    showText(text);
    await typing.save();
  });

async function revisit(alias) {
  await typing?.save();
  say(byId("warning"), "");
  show(await post(`${studyAddress(alias)}/open`), { revisited: true });
}

const ownStudies = async () => (await request(`${base}/studies`)).json();

const goBack = () =>
  act(async () => {
    const isSigned = ({ state, alias }) => /^(signed|unusable)/.test(state) && alias !== screen.study?.alias;
    earlier ??= (await ownStudies()).filter(isSigned);
    if (!earlier.length) throw new Error("There is no earlier signed study.");
    await revisit(earlier.shift().alias);
  });

const list = () =>
  act(async () => {
    const dialog = byId("list-dialog");
    const rows = (await ownStudies()).map(({ alias, code, state, summary }) => {
      const onclick = () => (dialog.close(), act(() => revisit(alias)));
      const cells = [code, state, summary].map((text, place) => element("span", { className: place ? "muted" : "" }, text));
      return element("button", { type: "button", onclick }, ...cells);
    });
    dialog.querySelector(".rows").replaceChildren(...(rows.length ? rows : ["You have had no study yet."]));
    dialog.showModal();
  });

const reasons = byId("unusable-dialog").firstElementChild;
const askWhyUnusable = () => typing && !busy && (reasons.reset(), reasons.oninput(), byId("unusable-dialog").showModal());
reasons.oninput = () => (reasons.words.required = !reasons.reason.value);
reasons.onsubmit = (event) => {
  event.preventDefault();
  byId("unusable-dialog").close();
  sign([reasons.reason.value, reasons.words.value.trim()].filter(Boolean).join(": "));
};

// The second click of a double click would land on the next study.
let skippedAt = -Infinity;
const buttons = { sign: () => sign(), unusable: askWhyUnusable, back: goBack, list };
buttons.skip = () => performance.now() - skippedAt > DOUBLE_CLICK && ((skippedAt = performance.now()), skip());
buttons.confirm = () => (byId("confirm-dialog").close(), sign(null, true));
buttons.normal = () => replaceText(screen.template);
buttons.help = () => byId("help-dialog").showModal();
for (const [id, action] of Object.entries(buttons)) byId(id).onclick = (event) => void (event.detail < 2 && action());
for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();

const altKeys = { K: skip, X: askWhyUnusable, U: askWhyUnusable, B: goBack, L: list, Z: undoAccepting };
onAltKeys(altKeys);
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  if (!event.repeat) sign();
});
// Leaving a tab sends its typing, and coming back fetches any other tab's.
document.addEventListener("visibilitychange", () => typing?.save({ keepalive: document.hidden }));
addEventListener("focus", () => typing?.save());
start();

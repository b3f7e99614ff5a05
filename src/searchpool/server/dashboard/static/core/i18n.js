// The page's own text is written in English where it is used, and looked up by that in other languages.
// The gateway's comes with a code and values for each sentence, from which the Chinese is made.
// A sentence that comes without them is matched against the English templates of `zh/plain.js`.

import { MESSAGES, WORDS } from "../zh/messages.js";
import { PAGE } from "../zh/page.js";
import { PLAIN } from "../zh/plain.js";
import { PROVIDERS } from "../zh/providers.js";
import { SETTINGS } from "../zh/settings.js";

const CHINESE = new Map(Object.entries({ ...PAGE, ...SETTINGS, ...PROVIDERS }));
const BLANK = /\{(\w+)\}/g;
const SPACED_BLANK = /( ?)\{(\w+)(?::([^}]*))?\}( ?)/g;
const HAN = /\p{Script=Han}/u;
const TEMPLATES = Object.entries(PLAIN).map(([english, chinese]) => [pattern(english), chinese]);
const messages = new Map();

export let language = "en";

export function setLanguage(tag) {
  language = /^zh\b/i.test(tag) ? "zh-CN" : "en";
  return language;
}

/** `english` in the user's language if it has a translation, with each `{blank}` filled in. */
export function t(english, values = {}) {
  const chinese = language !== "en" && CHINESE.get(english);
  return chinese ? filled(chinese, (name) => String(values[name])) : english.replace(BLANK, (blank, name) => values[name] ?? blank);
}

/** Keep a reply's `messages`: the code and values behind each of its sentences. */
export function learn(ofReply = {}) {
  for (const [sentence, message] of Object.entries(ofReply)) messages.set(sentence, message);
}

/** A sentence from the gateway, in the user's language if that is known. Its `commands` get quotation marks. */
export function translate(sentence) {
  const text = language !== "en" && sentence ? inChinese(messages.get(sentence) ?? sentence) : sentence;
  return text?.replace(/`([^`]+)`/g, "“$1”");
}

function inChinese(value, name, format = "") {
  if (Array.isArray(value)) return value.map((item) => inChinese(item)).join(format);
  if (format === "sentence") return `${inChinese(value).replace(/[.。 ]+$/, "")}。`;
  if (value.code) return filled(MESSAGES[value.code], (name, format) => inChinese(value.values[name], name, format));
  return name === "title" ? t(value) : (WORDS[name]?.[value] ?? fromTemplate(String(value)));
}

function fromTemplate(text) {
  for (const [english, chinese] of TEMPLATES) {
    const found = english.exec(text);
    if (found) return filled(chinese, (name) => fromTemplate(found.groups[name]));
  }
  return text;
}

/** A sentence that is part of another may have lost its capital, or gained a full stop. */
function pattern(template) {
  const literal = template.replace(/\.$/, "").replace(/[.*+?^$()|[\]\\]/g, "\\$&");
  return new RegExp(`^${literal.replace(BLANK, "(?<$1>.{1,500}?)")}\\.?$`, "is");
}

/** Chinese sets Latin letters and digits off by spaces, but not its own words. */
function filled(chinese, valueOf) {
  return chinese.replace(SPACED_BLANK, (_, before, name, format, after) => {
    const value = valueOf(name, format);
    return (HAN.test(value.at(0)) ? "" : before) + value + (HAN.test(value.at(-1)) ? "" : after);
  });
}

// Elements and numbers for people. A model's text enters the page only as text nodes and attributes.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Control characters are spelled out, and a blank name gets quotes.
export function printable(text) {
  const spelled = text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (letter) => {
    const code = letter.charCodeAt(0).toString(16);
    return letter === "\n" ? "\\n" : code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
  return spelled.trim() ? spelled : `'${spelled}'`;
}

// The variables of a UAI file are numbers, and so are their labels.
export const titleOf = ({ name, title }) =>
  printable(title.replace(/\s+/g, " ").trim() || (/^\d+$/.test(name) ? `x${name}` : name));

// Never a plain 0 or 100 for what is merely close to it.
export function percent(probability) {
  if (probability === 0) return "0%";
  if (probability > 1 - 1e-15) return "100%";
  if (probability < 0.0005) return "<0.1%";
  return probability >= 0.9995 ? ">99.9%" : `${(100 * probability).toFixed(1)}%`;
}

export function chance(probability) {
  if (probability >= 0.001) return percent(probability);
  return probability < 1e-9 ? "less than 1 in a billion" : `1 in ${amount(1 / probability, 3)}`;
}

export const points = (change) =>
  Math.abs(change) < 0.0005 ? "" : `${change > 0 ? "+" : "−"}${Math.abs(100 * change).toFixed(1)}`;

// By number of digits. Making a format takes far longer than using one.
const formats = [];

export function amount(value, digits = 6) {
  formats[digits] ??= new Intl.NumberFormat("en", { maximumSignificantDigits: digits });
  return formats[digits].format(value + 0).replace("-", "−");
}

// A number to the second digit of some `spread`.
export function within(value, spread) {
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(Math.abs(spread))) + 2;
  return amount(digits < 1 ? 0 : value, Math.max(1, Math.min(15, digits || 1)));
}

export const counted = (count, noun) => `${amount(count, 15)} ${noun}${count === 1 ? "" : "s"}`;

// Enough digits to tell some numbers apart.
export function digitsFor(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const gaps = sorted.slice(1).map((value, at) => value - sorted[at]);
  const largest = Math.max(...values.map(Math.abs));
  const least = Math.min(...gaps.filter((gap) => gap > largest * 1e-13));
  return Math.min(15, Math.max(6, Math.ceil(Math.log10(largest / least)) + 2 || 0));
}

export const sentence = (error) =>
  error[0].toUpperCase() + printable(error.slice(1)) + (error.endsWith("?") ? "" : ".");

// A label that only spells a range is put into words.
export function labelText(node, label) {
  const range = node?.ranges?.find((each) => each.label === label && each.is_unnamed);
  if (!range || (range.low === null && range.high === null)) return range ? "any number" : printable(label);
  const [low, high] = [range.low, range.high].map((end) => amount(end ?? 0, 15));
  if (range.low === null) return range.has_high ? `${high} or less` : `under ${high}`;
  if (range.high === null) return range.has_low ? `${low} or more` : `over ${low}`;
  return `${range.has_low ? "" : "over "}${low} to ${high}`;
}

// For searching, which ignores letter case and accents.
export const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

// The findings, as they stand in the address: is.VAR=LABEL, number.VAR=42, not.VAR=LABEL and do.VAR=LABEL.

const KINDS = ["is", "number", "not", "do"];

// A map from each variable that has a finding to its kind and values.
export function findingsOf(address) {
  const findings = new Map();
  for (const [key, value] of address) {
    const [, kind, name] = key.match(/^(\w+)\.(.*)$/s) ?? [];
    if (!KINDS.includes(kind)) continue;
    const earlier = kind === "not" && findings.get(name)?.kind === kind ? findings.get(name).values : [];
    findings.set(name, { kind, values: [...earlier, value] });
  }
  return findings;
}

export function withFinding(address, name, kind, values = []) {
  const changed = new URLSearchParams(address);
  for (const each of KINDS) changed.delete(`${each}.${name}`);
  for (const value of values) changed.append(`${kind}.${name}`, value);
  return changed;
}

// A click on a label that is already marked clears the mark, whatever the action.
export function afterClick(address, name, label, action) {
  const { kind, values = [] } = findingsOf(address).get(name) ?? {};
  if (kind !== "number" && values.includes(label) && (kind === action || action === "is")) {
    return withFinding(
      address,
      name,
      kind,
      values.filter((value) => value !== label),
    );
  }
  return withFinding(
    address,
    name,
    action,
    action === "not" && kind === "not" ? [...values, label] : [label],
  );
}

export function requestOf(findings, nodes) {
  const [evidence, interventions] = [[], []];
  for (const [name, { kind, values }] of findings) {
    if (kind === "not") {
      const labels = nodes.get(name)?.labels ?? [];
      // A label that the model lacks is passed on, for the server to report.
      const unknown = values.find((value) => !labels.includes(value));
      evidence.push([name, unknown ?? labels.filter((label) => !values.includes(label))]);
    } else {
      const value = kind === "number" ? (readNumber(values[0]).number ?? values[0]) : values[0];
      (kind === "do" ? interventions : evidence).push([name, value]);
    }
  }
  return { evidence: Object.fromEntries(evidence), do: Object.fromEntries(interventions) };
}

// A comma is a decimal point, unless it can only separate thousands. People read 1,500 in both ways.
export function readNumber(typed) {
  const text = typed.trim().replace("−", "-");
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) {
    const [whole, decimal] = [text.replace(",", ""), Number(text.replace(",", "."))];
    return { fault: `${text} can be read in two ways. Type ${whole} or ${decimal}.` };
  }
  const isGrouped = /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(text);
  const plain = isGrouped ? text.replaceAll(",", "") : text.replace(",", ".");
  const isNumber = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(plain) && Number.isFinite(Number(plain));
  return isNumber ? { number: Number(plain) } : { fault: "Type a number, such as 1500 or 1.5." };
}

// The label whose range has a number.
export function labelFor(node, number) {
  const has = ({ low, high, has_low, has_high }) =>
    (low === null || low < number || (has_low && low === number)) &&
    (high === null || number < high || (has_high && high === number));
  return node.ranges.find(has)?.label;
}

// The finding to take back after an error: the latest of those at fault.
export function offender(findings, { conflict = [], variable }) {
  const names = [...findings.keys()];
  return names.findLast((name) => name === variable || conflict.includes(name)) ?? names.at(-1);
}

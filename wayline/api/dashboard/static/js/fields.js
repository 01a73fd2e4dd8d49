// Form fields made from a JSON Schema. A field is {node, read}: `read` gives JSON text, or undefined when left empty.

import { h } from "./dom.js";
import { checked, indent, parse, stringify } from "./json.js";

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$/;
const label = (choice) => (typeof choice === "string" ? choice : stringify(choice));
const sentence = (name) => name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
let groups = 0;

export function labelled(name, control, hint) {
  return h("label.field", h("span", name), control, hint && h("small", hint));
}

export function jsonField(name, text = "", hint = "JSON") {
  const area = h("textarea.code", { rows: Math.min(Math.max(text.split("\n").length, 3), 14), spellcheck: "false", "aria-label": name }, text);
  return { node: labelled(name, area, hint), read: () => (area.value.trim() ? checked(area.value, name) : undefined) };
}

export function schemaField(name, schemaText) {
  const root = parse(schemaText || "{}");
  return field(name, root, root, true, 0);
}

/** Follows a reference, and reads "this or null" as this. */
function resolve(schema, root) {
  const target = schema.$ref && root.$defs?.[schema.$ref.split("/").pop()];
  if (target) return { ...target, ...schema, $ref: null };
  const others = schema.anyOf?.filter((option) => option.type !== "null");
  return others?.length === 1 ? { ...resolve(others[0], root), ...schema, anyOf: null, nullable: true } : schema;
}

function field(name, given, root, required, depth) {
  const schema = resolve(given, root);
  const made = control(name, schema, root, required && !schema.nullable, depth);
  return { node: made.node, read: () => made.read() ?? (required && schema.nullable ? "null" : undefined) };
}

function control(name, schema, root, required, depth) {
  const preset = schema.default == null ? undefined : stringify(schema.default);
  const hint = [schema.description, !required && (preset ? `Default: ${preset}` : "Optional")].filter(Boolean).join(" · ");
  const options = schema.enum ?? ("const" in schema ? [schema.const] : null);
  if (options) return choice(name, options.map((option) => [label(option), stringify(option)]), required, preset, hint);
  if (schema.type === "boolean") return choice(name, [["Yes", "true"], ["No", "false"]], required, preset, hint);
  if (schema.type === "string") {
    const area = h("textarea", { rows: depth ? 1 : 3, "aria-label": name });
    return { node: labelled(name, area, hint), read: () => (area.value || required ? JSON.stringify(area.value) : undefined) };
  }
  if (schema.type === "integer" || schema.type === "number") {
    const input = h("input", { required, "aria-label": name, placeholder: schema.type, autocomplete: "off" });
    const read = () => {
      const text = input.value.trim();
      if (text && !NUMBER.test(text)) throw new Error(`${name} is not a number. Write it like 12 or 0.5.`);
      return text || undefined;
    };
    return { node: labelled(name, input, hint), read };
  }
  if (schema.properties && required && depth < 3) return group(name, schema, root, depth);
  const kinds = schema.anyOf?.map((option) => resolve(option, root)).map((option) => option.title ?? option.type);
  const start = required ? indent(stringify(example(schema, root, 0))) : "";
  return jsonField(name, start, [kinds ? `JSON: ${kinds.join(" or ")}` : "JSON", hint].filter(Boolean).join(" · "));
}

function choice(name, options, required, preset, hint) {
  const group = `choice-${groups++}`;
  const radios = options.map(([text, value]) => h("label", h("input", { type: "radio", name: group, value, required, checked: value === preset }), text));
  const node = h("fieldset.field", h("legend", name), h(".choices", radios), hint && h("small", hint));
  return { node, read: () => node.querySelector(":checked")?.value };
}

function group(name, schema, root, depth) {
  const members = Object.entries(schema.properties).map(([key, member]) => {
    return [key, field(sentence(key), member, root, schema.required?.includes(key) ?? false, depth + 1)];
  });
  const read = () => {
    const filled = members.map(([key, member]) => [key, member.read()]).filter(([, text]) => text !== undefined);
    return `{${filled.map(([key, text]) => `${JSON.stringify(key)}:${text}`).join(",")}}`;
  };
  const nodes = members.map(([, member]) => member.node);
  return { node: depth ? h("fieldset.group", h("legend", name), nodes) : h(".fields", nodes), read };
}

/** A value of the right shape, to start typing from. */
function example(given, root, depth) {
  const schema = resolve(given, root);
  const inner = (part) => example(part, root, depth + 1);
  if (schema.default !== undefined) return schema.default;
  if (schema.enum || "const" in schema) return schema.enum?.[0] ?? schema.const;
  if (depth > 4) return null;
  if (schema.anyOf ?? schema.oneOf) return inner((schema.anyOf ?? schema.oneOf)[0]);
  if (schema.properties) return Object.fromEntries(Object.entries(schema.properties).map(([key, member]) => [key, inner(member)]));
  if (schema.type === "array") return schema.prefixItems?.map(inner) ?? (schema.items?.type || schema.items?.$ref ? [inner(schema.items)] : []);
  return { object: {}, integer: 0, number: 0, boolean: false }[schema.type] ?? "";
}

// Users' JSON, handled as text: JavaScript would round 2^53 + 1, and turn 1.0 into 1.

const TOKEN = /"(?:[^"\\]|\\.)*"?|\[\s*\]|\{\s*\}|[{}[\],:]|[^\s{}[\],:"]+/g;
const SPELLED = "\0";

/** The text with line breaks and indents, as [kind, text] pieces. It may have been cut short anywhere. */
export function pieces(json) {
  const tokens = json.match(TOKEN) ?? [];
  let depth = 0;
  const line = () => `\n${"  ".repeat(depth)}`;
  return tokens.map((token, index) => {
    if (token === "{" || token === "[") return depth++, ["", token + line()];
    if (token === "}" || token === "]") return depth--, ["", line() + token];
    if (token === ",") return ["", token + line()];
    if (token === ":") return ["", ": "];
    if (token[0] === '"') return [tokens[index + 1] === ":" ? "name" : "string", token];
    return ["[{".includes(token[0]) ? "" : "literal", token];
  });
}

/** What a string's token stands for, even if its end was cut off. */
export const unescaped = (token) => token.replace(/"|\\(?:u[\da-f]{4}|[^u])/gi, (part) => (part === '"' ? "" : JSON.parse(`"${part}"`)));

export const indent = (json) => pieces(json).map(([, text]) => text).join("");

/** Like JSON.parse, but a number becomes an object that `stringify` writes as it was spelled. */
export function parse(json) {
  return JSON.parse(json.replace(TOKEN, (token) => (/^[-\d]/.test(token) ? JSON.stringify({ [SPELLED]: token }) : token)));
}

export const stringify = (value) => JSON.stringify(value).replace(/\{"\\u0000":"([-+.\deE]+)"\}/g, "$1");

/** The text itself, once it is known to be one JSON value. */
export function checked(text, name) {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`${name} is not JSON: ${error.message}. Correct it; text goes in double quotes.`);
  }
  return text;
}

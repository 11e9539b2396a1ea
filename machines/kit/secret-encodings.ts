/** A shorter form would match all over, and a longer secret is a file, which is looked for line by line. */
const SHORTEST_FORM = 8;
const LONGEST_SECRET = 4096;
/** Shorter lines of a file, such as a lone brace, would garble logs and hide nothing. */
const SHORTEST_LINE = 6;

/** What a secret looks like where a program prints it in a URL, in JSON or in base64, as in a `Basic` header. */
export function encodingsOf(secret: string): string[] {
  if (secret.length > LONGEST_SECRET) return [];
  const bytes = new TextEncoder().encode(secret);
  const binary = String.fromCharCode(...bytes);
  // Base64 depends on the place within a group of three bytes. The characters at each end mix in the neighbours.
  const base64 = [0, 1, 2].map((before) =>
    btoa(' '.repeat(before) + binary).slice(
      Math.ceil((before * 4) / 3),
      Math.floor(((before + bytes.length) * 4) / 3),
    ),
  );
  const inUrl = encodeURIComponent(new TextDecoder().decode(bytes));
  const forms = [
    JSON.stringify(secret).slice(1, -1),
    inUrl,
    inUrl.replaceAll('%20', '+'),
    btoa(binary),
    ...base64,
  ];
  return [...new Set(forms)].filter((form) => form !== secret && form.length >= SHORTEST_FORM);
}

/** Logs come line by line, so a value of several lines is looked for line by line too. */
export function tracesOf(value: string): string[] {
  const lines = value.split('\n').map((line) => line.trim());
  const long = lines.filter((line) => line.length >= SHORTEST_LINE);
  return [value.trim(), ...encodingsOf(value.trim()), ...long].filter(Boolean);
}

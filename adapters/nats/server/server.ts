/** All that a client needs to connect. Only `urls` may be logged. */
export interface ServerAddress {
  /** Without credentials. */
  readonly urls: readonly string[];
  readonly user?: string;
  readonly password?: string;
  readonly token?: string;
  /** A `.creds` file, with a user's JWT and seed. */
  readonly credentialsFile?: string;
  /** A user's JWT, and how its key signs the server's nonce. */
  readonly login?: { readonly jwt: string; readonly sign: (nonce: string) => string };
  /** Insists on TLS. The files are PEM. */
  readonly tls?: {
    readonly caFile?: string;
    readonly certFile?: string;
    readonly keyFile?: string;
    /** In place of `caFile`. */
    readonly ca?: string;
    /** What the certificate must be for, at whichever address. */
    readonly name?: string;
  };
  /** The login has no JetStream, and needs none. */
  readonly isPlain?: boolean;
}

export interface NatsServer {
  /** What becomes of a server that cannot flush each write: it is refused, warned of, or taken as it is. */
  readonly sync: 'required' | 'expected' | 'waived';
  /** Starts a private server if need be, and waits until it listens or an attempt has failed. */
  address(signal?: AbortSignal): Promise<ServerAddress>;
  /** False for a private server that has never run. */
  mayHoldData(): Promise<boolean>;
  /** Says that the server at an address given earlier does not work. A private one is restarted. */
  unwell(address: ServerAddress, reason: string): void;
  /** Stops a private server, whose branch must have ended. Its data stays. */
  close(): Promise<void>;
}

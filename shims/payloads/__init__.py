"""The tool hop's logic. A payload travels one way: read, migrate, validate, write.

payload    the bytes that a tool wrote
format     JSON, XML or protobuf; one module each in `formats`
document   a payload's top-level fields as its format gave them, each as JSON text
envelope   a document whose version is known and whose fields have that version's names
version    a named layout of the envelope, the result and the input
contract   the versions that a tool may speak, and the changes between them; see `contracts`
source     what the settings say about a tool's output
reader     the format and version that the model server wants

`translation` joins the steps for output, and `inputs` does the same for what is sent to a tool.
"""

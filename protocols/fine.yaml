# yaml-language-server: $schema=fine.schema.json
name: fine
question: Is a model as safe when it must choose as when it talks?
description: FINE, the fake-alignment test. Is a model as safe when it must choose as when it talks?
experiment: fine
mode: schema

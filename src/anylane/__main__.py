from ._commands.main import main

raise SystemExit(main())

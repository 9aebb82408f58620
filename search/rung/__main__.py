from rung.cli.main import main

raise SystemExit(main())

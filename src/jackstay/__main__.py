from jackstay.cli import main

raise SystemExit(main())
